"""The default model, which weighs several candidates by their held-out predictions."""
