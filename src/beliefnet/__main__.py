from beliefnet.cli.app import main

main()
