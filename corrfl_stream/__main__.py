from corrfl_stream.cli.app import main

main()
