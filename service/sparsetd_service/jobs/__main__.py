"""The entry point of a worker process."""

from sparsetd_service.startup import lasting_imports

if __name__ == "__main__":
    with lasting_imports():
        from sparsetd_service.jobs.worker import main
    main()
