"""budmem uninstall"""

from budmem.cli.install import uninstall_command

__all__ = ["uninstall_command"]
