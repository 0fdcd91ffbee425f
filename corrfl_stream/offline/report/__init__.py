"""The page of `backtest --report`."""
