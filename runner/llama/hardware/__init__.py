"""CPU, memory and GPU detection."""
