"""Anomalies, alarms and drift."""
