"""A model of a table as one SQL query, and the check of such a query."""
