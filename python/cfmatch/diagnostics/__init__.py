"""Balance, overlap and regret."""
