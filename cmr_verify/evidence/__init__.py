"""Evidence that others can check: certificates, exports, and conformance of traces."""
