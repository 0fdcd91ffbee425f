"""The roles without a broker: backtests, the paper's experiment and reports."""
