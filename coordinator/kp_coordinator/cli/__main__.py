from kp_coordinator.cli import main

main()
