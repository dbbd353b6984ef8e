"""Paints, lights, heats and photographs a traced view, anew for every training sample."""
