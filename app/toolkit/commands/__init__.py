"""What the tools' commands share: options, batches of patients and terminal output."""
