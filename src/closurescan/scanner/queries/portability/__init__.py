"""Will a target load on another machine?"""
