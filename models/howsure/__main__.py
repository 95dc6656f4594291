from howsure.cli.options import main

main()
