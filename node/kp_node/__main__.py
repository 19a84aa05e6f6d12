from kp_node.cli import main

main()
