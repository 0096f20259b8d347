"""The images that a model can be shown: pinned renders and photographs."""
