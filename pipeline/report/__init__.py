"""Tables, figures and verdicts, made from the committed predictions alone."""
