"""The place models. Each implements `base.Model`, and `registry.py` names them."""
