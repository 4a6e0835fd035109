"""`executor="process"`: each attempt runs in a child process, which the worker can kill.

`pool` keeps the children, `child` is what runs in one, `messages` pass between them, and `launch`
starts one so that neither it nor anything that it starts can outlive the worker.
"""
