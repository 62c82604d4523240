def tell_apart(*a):
    pass
