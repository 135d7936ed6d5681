"""What a frozen app needs that PyInstaller cannot see in the imports."""

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

hiddenimports = ["firstpose.models"]  # which is opened by name
datas = collect_data_files("firstpose", excludes=["**/__pycache__"]) + copy_metadata("firstpose")
