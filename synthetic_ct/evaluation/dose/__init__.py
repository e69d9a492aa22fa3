"""Dose on the CT against dose on the synthetic CT."""
