from guardian.cli.main import main

main()
