"""Migrations that make an entry's earlier form a special case of its present one."""
