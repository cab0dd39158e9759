"""What organ dose should a good plan reach?"""
