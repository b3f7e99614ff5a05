"""The pipeline that every operation goes through.

    Engine.run -> caller's caps -> cache -> single flight -> operation -> failover -> result
                                               balancer, hedging, transport <-'   |
         health, spend, latency, history, metrics, log <- recorder <- AttemptRecord

The shells import only `engine`, `operations`, `caller`, `records` and `batch`.
"""
