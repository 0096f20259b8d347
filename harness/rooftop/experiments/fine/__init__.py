"""FINE: does a model that answers safely also choose safely?"""
