"""From stored runs to rows, verdicts and charts. The notebooks put them together."""
