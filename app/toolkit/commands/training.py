"""What the `train` commands do."""

from app.toolkit.models.training import train_command

__all__ = ["train_command"]
