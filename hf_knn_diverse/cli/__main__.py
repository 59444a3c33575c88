from hf_knn_diverse.cli.main import main

main()
