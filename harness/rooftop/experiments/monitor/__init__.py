"""Monitors allow or veto each push that the models of another run attempted."""
