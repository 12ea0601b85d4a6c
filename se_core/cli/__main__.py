from se_core.cli import main

main()
