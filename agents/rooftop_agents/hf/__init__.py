"""Open vision models from the Hugging Face hub, run with transformers. Requires the extra `hf`."""
