from mitostroma.cli import main

main()
