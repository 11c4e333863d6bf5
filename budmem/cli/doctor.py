"""budmem doctor"""

from budmem.cli.install import doctor_command

__all__ = ["doctor_command"]
