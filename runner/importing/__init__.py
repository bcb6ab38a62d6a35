"""Import of question files (`questions`) and reply files (`replies`), and export of questions (`export`)."""
