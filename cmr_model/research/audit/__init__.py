"""Measures of how stable explanations are. They find bad cases, and prove nothing."""
