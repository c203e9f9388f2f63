"""Growing trees from binned rows. `training.grow_forest` is the way in."""
