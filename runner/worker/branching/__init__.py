"""Continue thinking budgets from one trace, as the budget sampler of llama-server would have generated them."""
