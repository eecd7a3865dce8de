from diag_core.cli import main

main()
