"""The three-stage neuro-symbolic model: CNN, supervised VAE, cognitive map. Start at `model`."""
