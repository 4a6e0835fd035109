"""A stock arq worker, for the functions in `arq_jobs`. `--check` asks whether it is well."""

from workers.launch import become

if __name__ == "__main__":
    become("arq", "workers.arq_jobs.WorkerSettings")
