"""How results read: sentences, tables, figures and exports."""
