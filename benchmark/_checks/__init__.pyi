from .check import check_plugin as check_plugin
