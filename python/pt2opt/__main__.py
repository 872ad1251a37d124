from pt2opt._launcher import main

main()
