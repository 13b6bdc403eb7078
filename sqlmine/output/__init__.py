"""Presentation of result tables: layouts, data frames, exports, charts and the report."""
