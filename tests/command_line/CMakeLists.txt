pantile_test_script(command-line/arrays test_arrays.py)
pantile_test_script(command-line/commands test_commands.py)
pantile_test_script(command-line/constants test_constants.py)
pantile_test_script(command-line/files test_files.py)
