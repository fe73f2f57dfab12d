from fedlda.cli import main

main()
