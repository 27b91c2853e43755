from lowbow.cli import main

if __name__ == "__main__":
    main()
