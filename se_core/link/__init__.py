"""The link between an edge model and its server: the protocol, and both of its ends.

It only carries numbers. `runtime/boosting.py` feeds them to a model.
"""
