"""Clusters: starting one, and handing work to one through Ray's Jobs API."""
