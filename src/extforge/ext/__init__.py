"""The structure of Ext: chain maps, products, homotopies and secondary lifts."""
