# The network's own first layer.
{}
